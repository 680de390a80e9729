"""Build the labelled folders behind the shipped networks. See docs/segmentation.md."""
