"""Commit statuses at GitHub, GitLab and Gitea."""
