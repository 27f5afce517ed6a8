package policy

// ReplayFacts is what is known about one rule and a deletion that is long past.
type ReplayFacts struct {
	// Replayable says that the rule only cleans up, and tells or asks nobody.
	Replayable bool
	// SkippedTask is a task of the same worker for this owner that SkippedBy has skipped.
	// A skip also binds a rule that has been renamed or copied since.
	SkippedTask, SkippedBy string
	// Selected is the answer of the rule's selector, and Satisfied that of its where.
	Selected, Satisfied bool
	// ReadsLostFields says that the where reads more of the owner than an event keeps.
	// Unknown is why it could not be evaluated on the rest.
	ReadsLostFields bool
	Unknown         error
}

// Replay decides whether a rule may be run for a past deletion.
func Replay(f ReplayFacts) Decision {
	switch {
	case !f.Replayable:
		return decide(Skip, NotTriggered, "only a rule that cleans up after a deletion is replayed")
	case f.SkippedBy != "":
		return decide(Skip, SkippedByOperator, "task "+f.SkippedTask+" was skipped by "+f.SkippedBy)
	case !f.Selected:
		return decide(Skip, NotMatched, "the rule's selector leaves it out")
	case f.ReadsLostFields:
		return decide(Skip, NotMatched,
			"the rule's where reads more of the owner than an event keeps, so there is no telling whether it matched")
	case f.Unknown != nil:
		return decide(Skip, NotMatched, "there is no telling whether the rule matched: "+f.Unknown.Error())
	case !f.Satisfied:
		return decide(Skip, NotMatched, "the rule's where leaves it out")
	}
	return allow
}
