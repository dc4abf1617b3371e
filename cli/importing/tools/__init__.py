"""The real programs of Argo CD, Flux and Helm, which say what an original renders to."""
