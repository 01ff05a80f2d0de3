"""From a graph to the sources of a library."""
