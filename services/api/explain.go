package api

func (a *api) explainRoutes() []route { return nil }
