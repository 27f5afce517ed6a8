package lab

import (
	"encoding/pem"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Disguise returns the kubeconfig of a proxy behind which the cluster passes for another one, with all
// rights. A new namespace stands for kube-system there, so it has its own identity and its own brakes.
func (h *Hub) Disguise() (kubeconfig string) {
	h.t.Helper()
	system := h.Create(Namespace, Name("system"))
	transport, err := rest.TransportFor(h.Config)
	Check(h.t, err)
	target, err := url.Parse(h.Config.Host)
	Check(h.t, err)
	quiet := log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.URL.Path = strings.Replace(r.Out.URL.Path, "/namespaces/kube-system", "/namespaces/"+system.Name, 1)
		},
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
	})
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	h.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return writeKubeconfig(h.t, &clientcmdapi.Cluster{Server: server.URL, CertificateAuthorityData: authority}, &clientcmdapi.AuthInfo{})
}
