"""What makes a supervisor one node of many."""
