"""Git repositories, over HTTPS and SSH, with their submodules."""
