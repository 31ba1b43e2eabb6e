"""What users get: packages, user data, Terraform, the demo and the manual."""
