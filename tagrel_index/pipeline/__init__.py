"""Where the store and the maths meet: the steps of the workers, importing, exporting and questions."""
