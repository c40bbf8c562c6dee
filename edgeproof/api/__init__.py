"""What the commands do, as functions that return objects. `import edgeproof` offers them to notebooks."""
