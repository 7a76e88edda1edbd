"""`piply worker`: runs the attempts that an owner sends it, as the owner itself would."""
