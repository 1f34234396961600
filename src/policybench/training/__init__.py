"""What an algorithm trains with. A change to this code changes the identity of a run."""
