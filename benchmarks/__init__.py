"""What is measured: suites, presets, anchors, claims and speed."""
