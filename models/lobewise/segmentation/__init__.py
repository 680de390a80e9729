"""Lungs, lobes and lesions from Dense V-Nets."""
