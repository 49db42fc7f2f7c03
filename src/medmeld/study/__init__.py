"""The study, which chains the stages, and what it stores."""
