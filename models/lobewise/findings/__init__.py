"""What the masks show: burden per lobe, separate lesions and CT signs."""
