{{- /* A hospital may approve all runs of a schedule at once, and the owner reference is what makes an experiment one. */}}
{{- if ne .Values.role "site" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "fedwright.policyMetadata" (list . "runs") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [fedwright.io]
        apiVersions: ["*"]
        resources: [federatedexperiments]
        operations: [CREATE, UPDATE]
  validations:
    - expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "fedwright.name" . }}'
        || !has(object.metadata.ownerReferences)
        || object.metadata.ownerReferences.all(owner, owner.kind != 'FederatedSchedule'
        || oldObject != null && has(oldObject.metadata.ownerReferences)
        && oldObject.metadata.ownerReferences.exists(old,
        old.kind == owner.kind && old.name == owner.name && old.uid == owner.uid))
      reason: Forbidden
      message: only the operator makes a schedule's runs; remove the owner reference, or use `fedwright trigger`
---
{{ include "fedwright.policyBinding" (list . "runs") }}
{{- end }}
