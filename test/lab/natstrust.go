package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

// natsTrust is a cluster's operator with one account for Sexton, and its TLS files.
type natsTrust struct {
	// Certificate signs itself, and serves as the CA, the servers' and the clients'.
	Certificate, Key string

	t       T
	account nkeys.KeyPair
	// accounts is the part of a server's configuration that names them.
	accounts string
}

func newNATSTrust(t T) *natsTrust {
	t.Helper()
	trust := &natsTrust{t: t}
	trust.Certificate, trust.Key = SelfSigned(t)
	operator, operatorID := trust.newKey(nkeys.PrefixByteOperator)
	_, systemID := trust.newKey(nkeys.PrefixByteAccount)
	var accountID string
	trust.account, accountID = trust.newKey(nkeys.PrefixByteAccount)
	account := jwt.NewAccountClaims(accountID)
	account.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
	trust.accounts = fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[2]s: %q, %s: %q}",
		trust.sign(jwt.NewOperatorClaims(operatorID), operator),
		systemID, trust.sign(jwt.NewAccountClaims(systemID), operator), accountID, trust.sign(account, operator))
	return trust
}

func (trust *natsTrust) newKey(kind nkeys.PrefixByte) (_ nkeys.KeyPair, id string) {
	key, err := nkeys.CreatePair(kind)
	Check(trust.t, err)
	id, err = key.PublicKey()
	Check(trust.t, err)
	return key, id
}

func (trust *natsTrust) sign(claims jwt.Claims, by nkeys.KeyPair) string {
	token, err := claims.Encode(by)
	Check(trust.t, err)
	return token
}

// User returns the path of a new user's credentials. An empty list allows everything.
func (trust *natsTrust) User(publish, subscribe []string) string {
	trust.t.Helper()
	key, id := trust.newKey(nkeys.PrefixByteUser)
	user := jwt.NewUserClaims(id)
	user.Pub.Allow, user.Sub.Allow = publish, subscribe
	seed, err := key.Seed()
	Check(trust.t, err)
	credentials, err := jwt.FormatUserConfig(trust.sign(user, trust.account), seed)
	Check(trust.t, err)
	return WriteFile(trust.t, "nats.creds", string(credentials))
}

// SelfSigned returns the paths of a new certificate for 127.0.0.1 and of its key.
func SelfSigned(t T) (certificate, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: Name("lab")}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	Check(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	Check(t, err)
	return WriteFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))),
		WriteFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
}
