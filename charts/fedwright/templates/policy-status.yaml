{{- /* Status records the image that pods run and the Secret that they mount, so writing it is as good as running pods. */}}
{{- if ne (.Values.role | default "") "site" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "fedwright.policyMetadata" (list . "status") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [fedwright.io]
        apiVersions: ["*"]
        resources: [federatedexperiments/status, federatedschedules/status]
        operations: [UPDATE]
  validations:
    - expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "fedwright.name" . }}'
        || authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: only the operator writes the status of an experiment or a schedule
---
{{ include "fedwright.policyBinding" (list . "status") }}
{{- end }}
