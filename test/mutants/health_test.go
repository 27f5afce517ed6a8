package mutants

const healthPolicy = "internal/safety/policy/health.go"

func init() {
	mutants = append(mutants,
		mutant{"TestRule19ABrake", healthPolicy, `add(HealthPaused, "%s is paused", f.Paused...)`, ""},
		mutant{"TestRule19AFailingTask", healthPolicy, "tasks(HealthStuck, f.Stuck)", ""},
		mutant{"TestRule19AnotherProcess", healthPolicy, `add(HealthFailing, "%s", f.Faults...)`, ""},
	)
}
