# Teaches Argo CD the health of every fedwright kind:
#   kubectl -n argocd patch configmap argocd-cm --patch-file charts/fedwright/argocd-health.yaml
# With Argo CD's own chart, put what is under `data` into its value configs.cm.
data:
  resource.customizations.health.fedwright.io_FederatedExperiment: &health |
    local status = obj.status
    if status == nil or (status.observedGeneration or obj.metadata.generation) ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local phases = {
      FederatedExperiment = {Succeeded = "Healthy", Failed = "Degraded", Suspended = "Suspended"},
      FederatedSchedule = {Idle = "Healthy", Running = "Healthy", Delayed = "Healthy", Suspended = "Suspended"},
      FederatedMember = {Connected = "Healthy", Invited = "Suspended", Uninvited = "Suspended"},
      FederatedSite = {Connected = "Healthy", Joining = "Progressing"},
      FederatedRequest = {
        AwaitingApproval = "Suspended", Blocked = "Degraded", Failed = "Degraded",
        Succeeded = "Healthy", Ended = "Healthy", Denied = "Healthy", Stopped = "Healthy",
      },
    }
    local runs = obj.kind == "FederatedExperiment" or obj.kind == "FederatedRequest"
    local phase = status.phase or status.reason or "Pending"
    local health = phases[obj.kind][phase] or (runs and "Progressing" or "Degraded")
    local message = status.message or phase
    if health == "Progressing" and status.reason ~= nil and obj.kind ~= "FederatedRequest" then
      health = "Degraded" -- it waits for someone to act
    elseif phase == "Idle" and status.lastRun ~= nil and status.lastRun.outcome == "Failed" then
      health, message = "Degraded", status.lastRun.message
    end
    return {status = health, message = message}
  resource.customizations.health.fedwright.io_FederatedSchedule: *health
  resource.customizations.health.fedwright.io_FederatedMember: *health
  resource.customizations.health.fedwright.io_FederatedSite: *health
  resource.customizations.health.fedwright.io_FederatedRequest: *health
