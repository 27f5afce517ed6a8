package policy

import (
	"fmt"
)

// HostFacts is what is known about an owner that stands for a host outside Kubernetes.
type HostFacts struct {
	Live bool
	// Terminated says that the live owner asks for its host to be removed.
	Terminated bool
	// UnderWay says that the host's ids were saved while the owner existed and asked for that.
	UnderWay bool
}

// Host decides whether an owner's host may be taken out of service for good.
func Host(f HostFacts) Decision {
	switch {
	case !f.Live && !f.UnderWay:
		return decide(Skip, "OwnerGone", "the owner went with no decommission under way, so its host is left alone")
	case f.Live && !f.Terminated:
		return decide(Withdraw, "NotInTermination",
			"the owner was deleted while not in termination, so its host is left alone")
	}
	return allow
}

// ServiceFacts is what is known about the compute service that has a host's name, before a
// task takes it for the owner's.
type ServiceFacts struct {
	Host string
	// Found is the service's id, or empty if there is none. Recorded is the id in the owner's status.
	Found, Recorded string
	// Claimant names a living owner that stands for the same host, and does not ask for its removal.
	// Unasked is why some hub could not be searched for one.
	Claimant string
	Unasked  error
	// AwaitedCondition is the owner's condition that has yet to say that no agent runs on the host.
	AwaitedCondition string
	Approval         Approval
}

// Service decides whether a service, or the lack of one, is the owner's.
func Service(f ServiceFacts) Decision {
	switch {
	case f.Found == "" && f.AwaitedCondition != "":
		return decide(Wait, "AgentsRemaining", fmt.Sprintf("host %s has no compute service, "+
			"but an agent that is starting has none yet either; waiting for the condition %s, or for a skip",
			f.Host, f.AwaitedCondition))
	case f.Found == "" || f.Found == f.Recorded:
	case f.Recorded != "":
		return decide(Hold, "OtherService", fmt.Sprintf("host %s has the service %s, "+
			"but the owner's status.serviceId is %s; if it is the same machine, correct that field; "+
			"if not, skip this task", f.Host, f.Found, f.Recorded))
	case f.Approval.Hold:
	case f.Claimant != "":
		return decide(Hold, "Claimed", fmt.Sprintf("host %s is also that of %s, which is not in termination; "+
			"approve this task to remove it all the same, or else skip it", f.Host, f.Claimant))
	case f.Unasked != nil:
		return decide(Hold, "Claimed", fmt.Sprintf("host %s may also be that of an owner on another hub (%v); "+
			"approve this task if it is not", f.Host, f.Unasked))
	}
	return allow
}
