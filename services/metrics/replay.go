package metrics

// Sweeps implements action.Sweeper.
func (*sweep) Sweeps() {}
