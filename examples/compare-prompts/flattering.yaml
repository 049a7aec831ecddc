before: You are a world-class mathematician.
