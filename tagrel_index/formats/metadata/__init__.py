"""What photos carry besides pixels: XMP, IPTC and EXIF, and the files that other programs leave beside them."""
