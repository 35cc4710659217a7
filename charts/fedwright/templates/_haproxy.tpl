{{- define "fedwright.proxySelector" -}}
app.kubernetes.io/name: fedwright-proxy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/*
It turns the TLS server name into a Service's name and looks that up, so a new experiment needs no reload. Only Services
named fedwright-<UID> can be reached, and the operator makes one only for an experiment with members.
*/}}
{{- define "fedwright.haproxy" -}}
global
  maxconn 2000
  nbthread 2
  log stdout format raw daemon

defaults
  mode tcp
  timeout connect 5s
  timeout client 1h
  timeout server 1h

resolvers cluster
  parse-resolv-conf
  hold valid 2s

frontend hospitals
  bind :8443
  log global
  option dontlognull
  log-format "%ci %[var(sess.service)] %ts %B"
  acl is_member req.ssl_sni -m str hub.fedwright.internal
  acl is_enrolling req.ssl_sni -m str enrol.fedwright.internal
  acl is_site req.ssl_sni -m reg '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}[.][a-z0-9-]{1,63}[.]experiment[.]fedwright[.]internal$'
  tcp-request inspect-delay 10s
  tcp-request content reject unless is_member or is_enrolling or is_site
  tcp-request content set-var(sess.service) str({{ include "fedwright.name" . }}-desk.{{ .Release.Namespace }})
  tcp-request content set-var-fmt(sess.service) fedwright-%[req.ssl_sni,field(1,.)].%[req.ssl_sni,field(2,.)] if is_site
  tcp-request content do-resolve(sess.address,cluster,ipv4) var(sess.service),concat(.svc.{{ .Values.hub.clusterDomain }})
  tcp-request content reject unless { var(sess.address) -m found }
  tcp-request content set-dst var(sess.address)
  use_backend enrolment if is_enrolling
  default_backend mutual_tls

# The address 0.0.0.0 stands for the one that was just looked up.
backend enrolment
  server desk 0.0.0.0:8444

backend mutual_tls
  server any 0.0.0.0:8443
{{- end }}
