"""The report, and its JSON, SR, SEG and PDF forms."""
