"""What only a GPU needs: its lanes and entry points, the choice of kernels for a scene, and their graphs."""
