package standin

import "net/http"

type login struct {
	Auth struct {
		Identity struct {
			Password struct {
				User struct{ Name, Password string }
			}
			Credential struct{ ID, Secret string } `json:"application_credential"`
		}
		Scope object
	}
}

func (c *Cloud) routeKeystone() {
	c.mux.HandleFunc("POST "+KeystonePath+"/auth/tokens", func(w http.ResponseWriter, r *http.Request) {
		withBody(func(r *http.Request, body login) reply { return c.issueToken(w, r, body) })(r).send(w, KeystonePath)
	})
	c.route(http.MethodPost, KeystonePath, "/users/{user}/application_credentials", func(*http.Request) reply {
		id := newID()
		c.secrets[id] = newID()
		return reply{status: http.StatusCreated, body: object{"application_credential": object{"id": id, "secret": c.secrets[id]}}}
	})
}

func (c *Cloud) issueToken(w http.ResponseWriter, r *http.Request, body login) reply {
	user, credential := body.Auth.Identity.Password.User, body.Auth.Identity.Credential
	byPassword := user.Name == "admin" && user.Password == Password && body.Auth.Scope != nil
	byCredential := credential.Secret != "" && c.secrets[credential.ID] == credential.Secret && body.Auth.Scope == nil
	if !byPassword && !byCredential {
		return refuse(http.StatusUnauthorized, "The request you have made requires authentication.")
	}
	var catalog []object
	for kind, path := range map[string]string{"compute": NovaPath, "placement": PlacementPath} {
		var endpoints []object
		for _, name := range []string{"public", "internal"} {
			endpoints = append(endpoints, object{"interface": name, "region": "RegionOne", "region_id": "RegionOne", "url": "http://" + r.Host + path})
		}
		catalog = append(catalog, object{"type": kind, "endpoints": endpoints})
	}
	token := newID()
	c.tokens[token] = true
	w.Header().Set("X-Subject-Token", token)
	return reply{status: http.StatusCreated, body: object{"token": object{"user": object{"id": "admin"}, "catalog": catalog}}}
}
