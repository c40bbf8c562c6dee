"""What a run should compute: policies, the stages that their goals need, and the keys of those stages."""
