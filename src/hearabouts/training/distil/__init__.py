"""Knowledge distillation: the teacher, its targets, and the clips that a student may use."""
