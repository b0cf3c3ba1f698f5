"""What a collection says about a tag: owner tags, clicks, search ranks, neighbours and the tag's name."""
