package expiry

import (
	"testing"
	"time"
)

func TestValuesAsPeopleWriteThem(t *testing.T) {
	created, date, age := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC), Own[0], Own[1]
	const never, refused = "0001-01-01T00:00:00Z", ""
	for _, c := range []struct {
		mark        Mark
		value, want string
	}{
		{age, "90m", "2027-01-01T13:30:00Z"},
		{age, " 3d\n", "2027-01-04T12:00:00Z"},
		{age, "2w", "2027-01-15T12:00:00Z"},
		{age, "1w1d12h", "2027-01-10T00:00:00Z"},
		{age, "Forever", never},
		{date, "never", never},
		{date, "2027-02-01", "2027-02-01T00:00:00Z"},
		{date, "2027-02-01T18:00", "2027-02-01T18:00:00Z"},
		{date, "2027-02-01 18:00:05", "2027-02-01T18:00:05Z"},
		{date, "2027-02-01t18:00:05.25z", "2027-02-01T18:00:05Z"},
		{date, "2027-02-01T18:00+01:00", "2027-02-01T17:00:00Z"},
		{date, "2027-02-01T18:00:00-0830", "2027-02-02T02:30:00Z"},

		{age, "", refused}, {age, "3", refused}, {age, "0", refused}, {age, "0d", refused}, {age, "-1h", refused},
		{age, "1d-23h", refused}, {age, "1d0", refused}, {age, "1M", refused}, {age, "3 days", refused}, {age, "1.5d", refused},
		{age, "9999w99999d", refused}, {age, "999999999999d", refused}, {age, "2027-02-01", refused},
		{date, "", refused}, {date, "3d", refused}, {date, "01/02/2027", refused}, {date, "2027-02-30", refused},
		{date, "27-02-01", refused}, {date, "1970-01-01", refused}, {date, "2027-02-01 18:00 CET", refused},
		{date, "9999-12-31T23:59:59-12:00", refused},
	} {
		got := refused
		if at, err := c.mark.Read(c.value, created); err == nil {
			got = at.Format(time.RFC3339)
		}
		if got != c.want {
			t.Errorf("%s=%q gives %q, want %q", c.mark.Key, c.value, got, c.want)
		}
	}
}
