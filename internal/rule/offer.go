package rule

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/text"
)

// Offer is a set of credentials that the configuration file offers to rules, with where they may be sent.
// Beside these keys it has sections of actions, which are merged over the rule's.
type Offer struct {
	Name string           `yaml:"name" doc:"The name by which a rule asks for these credentials, in its credentials key."`
	URLs []remote.Pattern `yaml:"urls" doc:"A rule may name these URLs, and the paths below them. A * stands for one label of a host name."`

	at yamlfile.Place
}

// Offers reads a list of offers, by name.
func (c Catalog) Offers(list yamlfile.Place) map[string]Offer {
	offers := map[string]Offer{}
	for _, at := range list.Items() {
		offer := Offer{at: at}
		yamlfile.Decode(at, &offer, c.keys()...)
		for _, k := range c.kinds {
			k.decode(at.Key(k.key))
		}
		at.Key("name").Name(offer.Name)
		if _, taken := offers[offer.Name]; taken {
			at.Key("name").Errorf("two credentials are named %q", offer.Name)
		}
		offers[offer.Name] = offer
	}
	return offers
}

// OfferSchema describes one offer.
func (c Catalog) OfferSchema() *yamlfile.Schema {
	return c.withActions(yamlfile.SchemaOf[Offer](""))
}

// withOffer returns a rule with the credentials that it names. A CleanupRule, as it is written, is first
// checked to name no others, and no address that the offer lacks.
func (in Context) withOffer(at, written yamlfile.Place, action kind) yamlfile.Place {
	named := at.Key("credentials")
	offer, offered := in.Offers[named.Text()]
	switch {
	case named.IsSet() && len(in.Offers) == 0:
		named.Errorf("the configuration file offers none under discover.credentials")
		return at
	case named.IsSet() && !offered:
		named.Errorf("the configuration file offers no %q; %s",
			named.Text(), text.Suggest(named.Text(), slices.Sorted(maps.Keys(in.Offers))))
		return at
	}
	section := offer.at.Key(action.key)
	if in.Object != nil {
		action.decode(written.Key(action.key).Confined(func(address string) error {
			if !offered {
				return errors.New("a CleanupRule may call only what the configuration file offers under " +
					"discover.credentials; name one of those in credentials")
			}
			if !remote.Covered(address, offer.URLs) {
				return fmt.Errorf("is not among the urls of the credentials %q", offer.Name)
			}
			return nil
		}))
		if action.needsCredentials && !section.IsSet() {
			named.Errorf("must name credentials with a %s section, "+
				"which the configuration file offers under discover.credentials", action.key)
		}
	}
	if !section.IsSet() {
		return at
	}
	return at.Beside(offer.at).Under(offer.at.Without(func(key string) bool { return key != action.key }).Unlined())
}
