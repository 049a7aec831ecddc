after: Check your answer before you finish.
