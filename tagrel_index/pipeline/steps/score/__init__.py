"""The steps that write results: for single images, and for the ranges of a release before and after its switch."""
