"""What ops take and give: lazy tensors, real ones, literals and variables."""
