"""What photos carry besides pixels, and the files that lie beside them."""
