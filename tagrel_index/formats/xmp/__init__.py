"""XMP documents, their keyword lists, and tagrel's marks in them."""
