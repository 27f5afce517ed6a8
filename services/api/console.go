package api

func (a *api) startConsole() {}
