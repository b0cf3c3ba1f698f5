"""What users give: images, their vectors, and the evidence about them."""
