# make images REGISTRY=registry.example.com/team [TAG=...] [BUILDER=podman] [BUILD_FLAGS="--platform linux/amd64"]
TAG ?= $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' operator/fedwright/__init__.py)
BUILDER ?= $(shell for tool in docker podman buildah; do command -v $$tool && break; done)
BUILD_FLAGS ?=

.PHONY: images
images: ## Build both images and push them to REGISTRY
	@test -n "$(REGISTRY)" || { echo "Name your registry: make images REGISTRY=registry.example.com/team" >&2; exit 2; }
	@test -n "$(BUILDER)" || { echo "make images needs docker, podman or buildah; install one" >&2; exit 2; }
	set -e; for part in operator runtime; do \
	  image="$(REGISTRY:/=)/fedwright-$$part:$(TAG)"; \
	  $(BUILDER) build $(BUILD_FLAGS) --file images/$$part/Containerfile --tag "$$image" .; \
	  $(BUILDER) push "$$image"; \
	done
	@echo "Next: helm install fedwright charts/fedwright --namespace fedwright --create-namespace" \
	  "--set image.registry=$(REGISTRY:/=) --set-string image.tag=$(TAG)"
