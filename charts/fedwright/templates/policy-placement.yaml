{{- /*
What an experiment may ask of its pods, when its author may not create pods. This is a policy of its own because each
has a budget of about 28 questions to the authorizer: hence the limit on different names, and a validation for each.
*/}}
{{- if ne (.Values.role | default "") "site" }}
{{- $limit := 4 }}
{{- /* What is never passed down to pods, as in controller/pod_metadata.py. */}}
{{- $keptBack := print
  "^(([^/]+[.])?(fedwright[.]io|argoproj[.]io|helm[.]sh|fluxcd[.]io|k14s[.]io|cattle[.]io|cli-utils[.]sigs[.]k8s[.]io"
  "|config[.]k8s[.]io|(kubectl|applyset|config|batch|deployment)[.]kubernetes[.]io)/.*"
  "|app[.]kubernetes[.]io/(name|instance|version|component|managed-by)|kubernetes[.]io/change-cause"
  "|controller-uid|job-name|pod-template-hash)$" }}
{{- $named := list
  (dict "list" "priorities" "title" "PriorityClass" "verbs" (list "use")
    "resource" "authorizer.group('scheduling.k8s.io').resource('priorityclasses')")
  (dict "list" "runtimes" "title" "RuntimeClass" "verbs" (list "use")
    "resource" "authorizer.group('node.k8s.io').resource('runtimeclasses')")
  (dict "list" "pullSecrets" "title" "image pull Secret" "verbs" (list "use" "get")
    "resource" "authorizer.group('').resource('secrets')") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "fedwright.policyMetadata" (list . "placement") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [fedwright.io]
        apiVersions: ["*"]
        resources: [federatedexperiments, federatedschedules]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "fedwright.name" . }}'
    - name: may-not-run-pods
      expression: "!authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()"
  variables:
    - name: isSchedule
      expression: request.resource.resource == 'federatedschedules'
    - name: experiment
      expression: "variables.isSchedule ? dyn(object).spec.template : dyn(object)"
    - name: isNewSpec
      expression: oldObject == null || object.spec != oldObject.spec
    - name: pods
      expression: >-
        ([dyn(variables.experiment.spec.?server.orValue({}))] + variables.experiment.spec.sites)
        .filter(pod, variables.isNewSpec && !has(pod.member))
    {{- range list "labels" "annotations" }}
    {{- /* Only a key that this request sets, so that one from someone with more rights does not lock the author out. */}}
    - name: {{ . }}
      expression: >-
        variables.experiment.?metadata.?{{ . }}.orValue({}).filter(key, !key.matches('{{ $keptBack }}')
        && (variables.isSchedule ? variables.isNewSpec : oldObject == null
        || dyn(oldObject).metadata.?{{ . }}[?key] != dyn(object).metadata.?{{ . }}[?key]))
    {{- end }}
    - name: open
      expression: {{ concat (list "") (.Values.openMetadata | default list) | toJson | quote }}
    - name: closedKeys
      expression: >-
        ([dyn(variables.labels), dyn(variables.annotations)]
        + variables.pods.map(pod, dyn(pod.?labels.orValue({})))
        + variables.pods.map(pod, dyn(pod.?annotations.orValue({}))))
        .map(keys, keys.filter(key, !(key in variables.open) && !(key.split('/')[0] + '/' in variables.open && key.contains('/'))))
        .filter(keys, size(keys) > 0)
    - name: priorities0
      expression: variables.pods.map(pod, has(pod.priorityClassName), string(pod.priorityClassName))
    - name: runtimes0
      expression: variables.pods.map(pod, has(pod.runtimeClassName), string(pod.runtimeClassName))
    - name: pullSecrets0
      expression: >-
        {{- range until $limit }}
        {{ if . }}+ {{ end }}variables.pods.map(pod, size(pod.?imagePullSecrets.orValue([])) > {{ . }}, string(pod.imagePullSecrets[{{ . }}].name))
        {{- end }}
    {{- /* Each further list is the one before, without its first name. */}}
    {{- range $each := $named }}
    {{- range until $limit }}
    - name: {{ $each.list }}{{ add1 . }}
      expression: variables.{{ $each.list }}{{ . }}.filter(name, name != variables.{{ $each.list }}{{ . }}[0])
    {{- end }}
    {{- end }}
  validations:
    - expression: size(variables.closedKeys) == 0
      reason: Forbidden
      messageExpression: >-
        size(variables.closedKeys) == 0 ? '' : 'the label or annotation ' + string(variables.closedKeys[0][0])
        + ' would reach pods, which you may not create; remove it, or ask for it in the chart value openMetadata'
    {{- range $each := $named }}
    - expression: size(variables.{{ $each.list }}{{ $limit }}) == 0
      reason: Forbidden
      message: without the right to create pods, an experiment may name at most {{ $limit }} of the kind {{ $each.title }}
    {{- range until $limit }}
    {{- $names := printf "variables.%s%d" $each.list . }}
    - expression: >-
        size({{ $names }}) == 0
        {{- range $each.verbs }}
        || {{ $each.resource }}.namespace(request.namespace).name({{ $names }}[0]).check('{{ . }}').allowed()
        {{- end }}
      reason: Forbidden
      messageExpression: >-
        size({{ $names }}) == 0 ? ''
        : 'you may not use the {{ $each.title }} ' + {{ $names }}[0] + '; ask for the verb "use" on it'
    {{- end }}
    {{- end }}
---
{{ include "fedwright.policyBinding" (list . "placement") }}
{{- end }}
