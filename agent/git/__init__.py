"""Git repositories, through GitPython."""
