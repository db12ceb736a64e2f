"""The rules of each dialect. Each module or package offers `rule_for(name)`."""
