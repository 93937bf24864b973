# What format 1 stores, in the middle of both rotations. These keys were made for this test and protect nothing.
---
apiVersion: v1
data:
  tls.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJwVENDQVVxZ0F3SUJBZ0lVQS9qbG9RMndtYVdaYXNwSWZMVWo5ZWJEQ3N3d0NnWUlLb1pJemowRUF3SXcKTURFYk1Ca0dBMVVFQXhNU2JHbHVhMlZ5WkNCM1pXSm9iMjlySUVOQk1SRXdEd1lEVlFRRkV3aGFSMGN5Umt0YQpSakFlRncweU5qRXlNalV3TmpBeE1ETmFGdzB6TmpFeU1qVXdOakEyTUROYU1EQXhHekFaQmdOVkJBTVRFbXhwCmJtdGxjbVFnZDJWaWFHOXZheUJEUVRFUk1BOEdBMVVFQlJNSVdrZEhNa1pMV2tZd1dUQVRCZ2NxaGtqT1BRSUIKQmdncWhrak9QUU1CQndOQ0FBUjVmazB2eXhkMGt0QWNGbHU4YVdjL0dydFY2RUFTQzF3MHJsRFdXMG9ycnc5TgpMTWhLbmFqREttamlFeTJ1WTlGYmFVOFhVNlRVNUtMWTk5c1crSzhnbzBJd1FEQU9CZ05WSFE4QkFmOEVCQU1DCkFRWXdEd1lEVlIwVEFRSC9CQVV3QXdFQi96QWRCZ05WSFE0RUZnUVVyTCthaHdSVDRaYk16QUhKQytHRHBhQmsKM3BFd0NnWUlLb1pJemowRUF3SURTUUF3UmdJaEFJUG12bUJmYnUvbGRZQklRN24wOEVFSCtaOHhqTXdiMlZrUwo5VURGMjBOQUFpRUF5RUd1WmZsTGRQRm1uRjNTRjVyL21NWGFnRlNQSEpoN3VqTDFBdm9YTldBPQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCi0tLS0tQkVHSU4gQ0VSVElGSUNBVEUtLS0tLQpNSUlCeFRDQ0FXdWdBd0lCQWdJVWJFZVkvVkg5b1huOEhGZnExdEZpTmJMSmk1Z3dDZ1lJS29aSXpqMEVBd0l3Ck1ERWJNQmtHQTFVRUF4TVNiR2x1YTJWeVpDQjNaV0pvYjI5cklFTkJNUkV3RHdZRFZRUUZFd2hRV2xOT04xTTIKTlRBZUZ3MHlOakV5TWpVd05qQXhNRE5hRncwek5qRXlNalV3TmpBMk1ETmFNREF4R3pBWkJnTlZCQU1URW14cApibXRsY21RZ2QyVmlhRzl2YXlCRFFURVJNQThHQTFVRUJSTUlXa2RITWtaTFdrWXdXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVI1Zmswdnl4ZDBrdEFjRmx1OGFXYy9HcnRWNkVBU0MxdzBybERXVzBvcnJ3OU4KTE1oS25hakRLbWppRXkydVk5RmJhVThYVTZUVTVLTFk5OXNXK0s4Z28yTXdZVEFPQmdOVkhROEJBZjhFQkFNQwpBUVl3RHdZRFZSMFRBUUgvQkFVd0F3RUIvekFkQmdOVkhRNEVGZ1FVckwrYWh3UlQ0WmJNekFISkMrR0RwYUJrCjNwRXdId1lEVlIwakJCZ3dGb0FVdDlteEtHeWFONVpoa2pqbFJla1NnSERjcjlBd0NnWUlLb1pJemowRUF3SUQKU0FBd1JRSWhBUFliR3c3V0dSQzdkU2xKbCsxZlZIRjNWNStZa0NwbFl4V092NGdxRE9vNUFpQVZKc0MvUHo3MQoxODc1akE3Z291UGV6ZkwzS0pOUGIrZFZ3VlNTOXFFSFpBPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=
  tls.key: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCk1JR0hBZ0VBTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEJHMHdhd0lCQVFRZ0Nna1QzZkpNTkE5bjR2OXEKM0x3ZDkwUzU1bGpCMUx2NGpub2Y5RkZBOWlhaFJBTkNBQVI1Zmswdnl4ZDBrdEFjRmx1OGFXYy9HcnRWNkVBUwpDMXcwcmxEV1cwb3JydzlOTE1oS25hakRLbWppRXkydVk5RmJhVThYVTZUVTVLTFk5OXNXK0s4ZwotLS0tLUVORCBQUklWQVRFIEtFWS0tLS0tCg==
kind: Secret
metadata:
  labels:
    linkerd.io/control-plane-ns: linkerd
    linkerd.io/stage: setup
  name: linkerd-setup-ca
  namespace: linkerd
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    linkerd.io/setup: |-
      {
        "caBundle": "-----BEGIN CERTIFICATE-----\nMIIBpTCCAUqgAwIBAgIUA/jloQ2wmaWZaspIfLUj9ebDCswwCgYIKoZIzj0EAwIw\nMDEbMBkGA1UEAxMSbGlua2VyZCB3ZWJob29rIENBMREwDwYDVQQFEwhaR0cyRkta\nRjAeFw0yNjEyMjUwNjAxMDNaFw0zNjEyMjUwNjA2MDNaMDAxGzAZBgNVBAMTEmxp\nbmtlcmQgd2ViaG9vayBDQTERMA8GA1UEBRMIWkdHMkZLWkYwWTATBgcqhkjOPQIB\nBggqhkjOPQMBBwNCAAR5fk0vyxd0ktAcFlu8aWc/GrtV6EASC1w0rlDWW0orrw9N\nLMhKnajDKmjiEy2uY9FbaU8XU6TU5KLY99sW+K8go0IwQDAOBgNVHQ8BAf8EBAMC\nAQYwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUrL+ahwRT4ZbMzAHJC+GDpaBk\n3pEwCgYIKoZIzj0EAwIDSQAwRgIhAIPmvmBfbu/ldYBIQ7n08EEH+Z8xjMwb2VkS\n9UDF20NAAiEAyEGuZflLdPFmnF3SF5r/mMXagFSPHJh7ujL1AvoXNWA=\n-----END CERTIFICATE-----\n-----BEGIN CERTIFICATE-----\nMIIBpTCCAUqgAwIBAgIUBNTS62WXJmIMF4w83xw35ud/5OowCgYIKoZIzj0EAwIw\nMDEbMBkGA1UEAxMSbGlua2VyZCB3ZWJob29rIENBMREwDwYDVQQFEwhQWlNON1M2\nNTAeFw0yNjEyMjUwNjAxMDNaFw0zNjEyMjUwNjA2MDNaMDAxGzAZBgNVBAMTEmxp\nbmtlcmQgd2ViaG9vayBDQTERMA8GA1UEBRMIUFpTTjdTNjUwWTATBgcqhkjOPQIB\nBggqhkjOPQMBBwNCAARUuhivT3Kl8/J5vc2IXKQ6Pj1s9qfrjWvuSEW4X/twdmgH\nIzbgGrX0EamWcV9IOcibjY6Kl6iYfKLKOB6AfPxQo0IwQDAOBgNVHQ8BAf8EBAMC\nAQYwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUt9mxKGyaN5ZhkjjlRekSgHDc\nr9AwCgYIKoZIzj0EAwIDSQAwRgIhAO3f9tBt0vFe+JipZ0j/wm6+IcVPH6iE3Vko\n22TVcogfAiEA60ygR8C23mNj/nEf6jqmIg9HuqjhoTeVgEnIMjYKaI0=\n-----END CERTIFICATE-----\n",
        "caCross": "-----BEGIN CERTIFICATE-----\nMIIBxTCCAWugAwIBAgIUbEeY/VH9oXn8HFfq1tFiNbLJi5gwCgYIKoZIzj0EAwIw\nMDEbMBkGA1UEAxMSbGlua2VyZCB3ZWJob29rIENBMREwDwYDVQQFEwhQWlNON1M2\nNTAeFw0yNjEyMjUwNjAxMDNaFw0zNjEyMjUwNjA2MDNaMDAxGzAZBgNVBAMTEmxp\nbmtlcmQgd2ViaG9vayBDQTERMA8GA1UEBRMIWkdHMkZLWkYwWTATBgcqhkjOPQIB\nBggqhkjOPQMBBwNCAAR5fk0vyxd0ktAcFlu8aWc/GrtV6EASC1w0rlDWW0orrw9N\nLMhKnajDKmjiEy2uY9FbaU8XU6TU5KLY99sW+K8go2MwYTAOBgNVHQ8BAf8EBAMC\nAQYwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUrL+ahwRT4ZbMzAHJC+GDpaBk\n3pEwHwYDVR0jBBgwFoAUt9mxKGyaN5ZhkjjlRekSgHDcr9AwCgYIKoZIzj0EAwID\nSAAwRQIhAPYbGw7WGRC7dSlJl+1fVHF3V5+YkCplYxWOv4gqDOo5AiAVJsC/Pz71\n1875jA7gouPezfL3KJNPb+dVwVSS9qEHZA==\n-----END CERTIFICATE-----\n",
        "caMode": "generated",
        "choices": {
          "cniEnabled": true,
          "createNamespace": false,
          "createRBAC": false,
          "dataPlaneNamespaces": [
            "a",
            "b"
          ],
          "excludeNamespaces": [
            "x"
          ],
          "failClosed": true,
          "scope": "namespaces"
        },
        "cniEnabled": true,
        "dataPlaneNamespaces": [
          "a",
          "b"
        ],
        "excludedNamespaces": [
          "cert-manager",
          "kube-system",
          "x"
        ],
        "failClosed": true,
        "format": 1,
        "namespace": "linkerd",
        "noNamespace": true,
        "noRBAC": true,
        "scope": "namespaces",
        "version": "0.1.0"
      }
  labels:
    linkerd.io/control-plane-ns: linkerd
    linkerd.io/stage: setup
  name: linkerd-linkerd-setup
---
apiVersion: v1
data:
  setup.json: |-
    {
      "caBundle": "-----BEGIN CERTIFICATE-----\nMIIBpTCCAUqgAwIBAgIUA/jloQ2wmaWZaspIfLUj9ebDCswwCgYIKoZIzj0EAwIw\nMDEbMBkGA1UEAxMSbGlua2VyZCB3ZWJob29rIENBMREwDwYDVQQFEwhaR0cyRkta\nRjAeFw0yNjEyMjUwNjAxMDNaFw0zNjEyMjUwNjA2MDNaMDAxGzAZBgNVBAMTEmxp\nbmtlcmQgd2ViaG9vayBDQTERMA8GA1UEBRMIWkdHMkZLWkYwWTATBgcqhkjOPQIB\nBggqhkjOPQMBBwNCAAR5fk0vyxd0ktAcFlu8aWc/GrtV6EASC1w0rlDWW0orrw9N\nLMhKnajDKmjiEy2uY9FbaU8XU6TU5KLY99sW+K8go0IwQDAOBgNVHQ8BAf8EBAMC\nAQYwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUrL+ahwRT4ZbMzAHJC+GDpaBk\n3pEwCgYIKoZIzj0EAwIDSQAwRgIhAIPmvmBfbu/ldYBIQ7n08EEH+Z8xjMwb2VkS\n9UDF20NAAiEAyEGuZflLdPFmnF3SF5r/mMXagFSPHJh7ujL1AvoXNWA=\n-----END CERTIFICATE-----\n-----BEGIN CERTIFICATE-----\nMIIBpTCCAUqgAwIBAgIUBNTS62WXJmIMF4w83xw35ud/5OowCgYIKoZIzj0EAwIw\nMDEbMBkGA1UEAxMSbGlua2VyZCB3ZWJob29rIENBMREwDwYDVQQFEwhQWlNON1M2\nNTAeFw0yNjEyMjUwNjAxMDNaFw0zNjEyMjUwNjA2MDNaMDAxGzAZBgNVBAMTEmxp\nbmtlcmQgd2ViaG9vayBDQTERMA8GA1UEBRMIUFpTTjdTNjUwWTATBgcqhkjOPQIB\nBggqhkjOPQMBBwNCAARUuhivT3Kl8/J5vc2IXKQ6Pj1s9qfrjWvuSEW4X/twdmgH\nIzbgGrX0EamWcV9IOcibjY6Kl6iYfKLKOB6AfPxQo0IwQDAOBgNVHQ8BAf8EBAMC\nAQYwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUt9mxKGyaN5ZhkjjlRekSgHDc\nr9AwCgYIKoZIzj0EAwIDSQAwRgIhAO3f9tBt0vFe+JipZ0j/wm6+IcVPH6iE3Vko\n22TVcogfAiEA60ygR8C23mNj/nEf6jqmIg9HuqjhoTeVgEnIMjYKaI0=\n-----END CERTIFICATE-----\n",
      "caCross": "-----BEGIN CERTIFICATE-----\nMIIBxTCCAWugAwIBAgIUbEeY/VH9oXn8HFfq1tFiNbLJi5gwCgYIKoZIzj0EAwIw\nMDEbMBkGA1UEAxMSbGlua2VyZCB3ZWJob29rIENBMREwDwYDVQQFEwhQWlNON1M2\nNTAeFw0yNjEyMjUwNjAxMDNaFw0zNjEyMjUwNjA2MDNaMDAxGzAZBgNVBAMTEmxp\nbmtlcmQgd2ViaG9vayBDQTERMA8GA1UEBRMIWkdHMkZLWkYwWTATBgcqhkjOPQIB\nBggqhkjOPQMBBwNCAAR5fk0vyxd0ktAcFlu8aWc/GrtV6EASC1w0rlDWW0orrw9N\nLMhKnajDKmjiEy2uY9FbaU8XU6TU5KLY99sW+K8go2MwYTAOBgNVHQ8BAf8EBAMC\nAQYwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUrL+ahwRT4ZbMzAHJC+GDpaBk\n3pEwHwYDVR0jBBgwFoAUt9mxKGyaN5ZhkjjlRekSgHDcr9AwCgYIKoZIzj0EAwID\nSAAwRQIhAPYbGw7WGRC7dSlJl+1fVHF3V5+YkCplYxWOv4gqDOo5AiAVJsC/Pz71\n1875jA7gouPezfL3KJNPb+dVwVSS9qEHZA==\n-----END CERTIFICATE-----\n",
      "caMode": "generated",
      "choices": {
        "cniEnabled": true,
        "createNamespace": false,
        "createRBAC": false,
        "dataPlaneNamespaces": [
          "a",
          "b"
        ],
        "excludeNamespaces": [
          "x"
        ],
        "failClosed": true,
        "scope": "namespaces"
      },
      "cniEnabled": true,
      "dataPlaneNamespaces": [
        "a",
        "b"
      ],
      "excludedNamespaces": [
        "cert-manager",
        "kube-system",
        "x"
      ],
      "failClosed": true,
      "format": 1,
      "namespace": "linkerd",
      "noNamespace": true,
      "noRBAC": true,
      "scope": "namespaces",
      "version": "0.1.0"
    }
kind: ConfigMap
metadata:
  labels:
    linkerd.io/control-plane-ns: linkerd
    linkerd.io/stage: setup
  name: linkerd-setup
  namespace: linkerd
---
apiVersion: v1
data:
  ca.crt: |
    -----BEGIN CERTIFICATE-----
    MIIBpTCCAUqgAwIBAgIUA/jloQ2wmaWZaspIfLUj9ebDCswwCgYIKoZIzj0EAwIw
    MDEbMBkGA1UEAxMSbGlua2VyZCB3ZWJob29rIENBMREwDwYDVQQFEwhaR0cyRkta
    RjAeFw0yNjEyMjUwNjAxMDNaFw0zNjEyMjUwNjA2MDNaMDAxGzAZBgNVBAMTEmxp
    bmtlcmQgd2ViaG9vayBDQTERMA8GA1UEBRMIWkdHMkZLWkYwWTATBgcqhkjOPQIB
    BggqhkjOPQMBBwNCAAR5fk0vyxd0ktAcFlu8aWc/GrtV6EASC1w0rlDWW0orrw9N
    LMhKnajDKmjiEy2uY9FbaU8XU6TU5KLY99sW+K8go0IwQDAOBgNVHQ8BAf8EBAMC
    AQYwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUrL+ahwRT4ZbMzAHJC+GDpaBk
    3pEwCgYIKoZIzj0EAwIDSQAwRgIhAIPmvmBfbu/ldYBIQ7n08EEH+Z8xjMwb2VkS
    9UDF20NAAiEAyEGuZflLdPFmnF3SF5r/mMXagFSPHJh7ujL1AvoXNWA=
    -----END CERTIFICATE-----
    -----BEGIN CERTIFICATE-----
    MIIBxTCCAWugAwIBAgIUbEeY/VH9oXn8HFfq1tFiNbLJi5gwCgYIKoZIzj0EAwIw
    MDEbMBkGA1UEAxMSbGlua2VyZCB3ZWJob29rIENBMREwDwYDVQQFEwhQWlNON1M2
    NTAeFw0yNjEyMjUwNjAxMDNaFw0zNjEyMjUwNjA2MDNaMDAxGzAZBgNVBAMTEmxp
    bmtlcmQgd2ViaG9vayBDQTERMA8GA1UEBRMIWkdHMkZLWkYwWTATBgcqhkjOPQIB
    BggqhkjOPQMBBwNCAAR5fk0vyxd0ktAcFlu8aWc/GrtV6EASC1w0rlDWW0orrw9N
    LMhKnajDKmjiEy2uY9FbaU8XU6TU5KLY99sW+K8go2MwYTAOBgNVHQ8BAf8EBAMC
    AQYwDwYDVR0TAQH/BAUwAwEB/zAdBgNVHQ4EFgQUrL+ahwRT4ZbMzAHJC+GDpaBk
    3pEwHwYDVR0jBBgwFoAUt9mxKGyaN5ZhkjjlRekSgHDcr9AwCgYIKoZIzj0EAwID
    SAAwRQIhAPYbGw7WGRC7dSlJl+1fVHF3V5+YkCplYxWOv4gqDOo5AiAVJsC/Pz71
    1875jA7gouPezfL3KJNPb+dVwVSS9qEHZA==
    -----END CERTIFICATE-----
  config.json: |-
    {
      "choices": {
        "clusterDomain": "k8s.example",
        "cniEnabled": true,
        "controller": {
          "gid": 8,
          "image": "example.com/c",
          "logLevel": "debug",
          "nodeSelector": {
            "kubernetes.io/os": null
          },
          "replicas": 2,
          "uid": 1000000
        },
        "highAvailability": true,
        "identity": {
          "clockSkewAllowance": "1m",
          "issuanceLifetime": "1h",
          "issuerSource": "generated"
        },
        "identityTrustDomain": "mesh.example",
        "ignorePods": {
          "withAnnotation": {
            "a.example/b": "c"
          },
          "withHostNetwork": true,
          "withoutAnnotation": {
            "d": "e"
          }
        },
        "imagePullPolicy": "Always",
        "proxy": {
          "defaultInboundPolicy": "deny",
          "enableExternalProfiles": true,
          "gid": 9,
          "image": {
            "name": "example.com/p",
            "version": "1"
          },
          "logLevel": "info",
          "ports": {
            "admin": 5191,
            "control": 5190,
            "inbound": 5143,
            "outbound": 5140
          },
          "resources": {
            "cpu": {
              "limit": "1",
              "request": "1m"
            },
            "memory": {
              "limit": "1Gi",
              "request": "8Mi"
            }
          },
          "uid": 2000000000
        },
        "proxyInit": {
          "ignoreInboundPorts": "1,2-3",
          "ignoreOutboundPorts": "4"
        },
        "registry": "example.com/r"
      },
      "format": 1,
      "version": "0.1.0"
    }
kind: ConfigMap
metadata:
  labels:
    linkerd.io/control-plane-ns: linkerd
    linkerd.io/stage: control-plane
  name: linkerd-config
  namespace: linkerd
---
apiVersion: v1
data:
  mesh.json: |-
    {
      "clusterDomain": "k8s.example",
      "clusterNetworks": "10.0.0.0/8,100.64.0.0/10,172.16.0.0/12,192.168.0.0/16,fd00::/8",
      "cniEnabled": true,
      "debugContainer": {
        "image": {
          "name": "example.com/r/debug",
          "version": "edge-26.8.3"
        }
      },
      "identity": {
        "clockSkewAllowance": "1m",
        "externalCA": false,
        "externalIssuer": false,
        "issuanceLifetime": "1h",
        "issuer": "provided",
        "publishTrustAnchors": false
      },
      "identityTrustDomain": "mesh.example",
      "ignorePods": {
        "withAnnotation": {
          "a.example/b": "c"
        },
        "withHostNetwork": true,
        "withoutAnnotation": {
          "d": "e"
        }
      },
      "imagePullPolicy": "Always",
      "proxy": {
        "additionalEnv": [],
        "allowedEnv": [],
        "await": true,
        "defaultInboundPolicy": "deny",
        "enableExternalProfiles": true,
        "gid": 9,
        "image": {
          "name": "example.com/p",
          "version": "1"
        },
        "logFormat": "plain",
        "logLevel": "info",
        "nativeSidecar": true,
        "opaquePorts": "25,587,3306,4444,5432,6379,9300,11211",
        "ports": {
          "admin": 5191,
          "control": 5190,
          "inbound": 5143,
          "outbound": 5140
        },
        "resources": {
          "cpu": {
            "limit": "1",
            "request": "1m"
          },
          "ephemeralStorage": {
            "limit": "",
            "request": ""
          },
          "memory": {
            "limit": "1Gi",
            "request": "8Mi"
          }
        },
        "uid": 2000000000,
        "waitBeforeExitSeconds": 0
      },
      "proxyInit": {
        "ignoreInboundPorts": "1,2-3",
        "ignoreOutboundPorts": "4",
        "iptablesMode": "nft",
        "ipv6": false,
        "skipSubnets": ""
      },
      "webhook": {
        "caLifetime": "8760h",
        "clientCA": "",
        "clientNames": [],
        "servingLifetime": "24h"
      }
    }
kind: ConfigMap
metadata:
  labels:
    linkerd.io/control-plane-ns: linkerd
    linkerd.io/stage: control-plane
  name: linkerd-mesh
  namespace: linkerd
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    linkerd.io/control-plane-ns: linkerd
    linkerd.io/stage: control-plane
  name: linkerd-pod-mutations
  namespace: linkerd
---
apiVersion: v1
data:
  ca-bundle.crt: |
    -----BEGIN CERTIFICATE-----
    MIIBqDCCAU6gAwIBAgIUbMOrf1CInZQ9JF+O9hODpRBV0jIwCgYIKoZIzj0EAwIw
    MjEdMBsGA1UEAxMUbGlua2VyZCB0cnVzdCBhbmNob3IxETAPBgNVBAUTCEVSUkha
    WEZVMB4XDTI2MTIyNTA2MDEwM1oXDTM2MTIyNTA2MDYwM1owMjEdMBsGA1UEAxMU
    bGlua2VyZCB0cnVzdCBhbmNob3IxETAPBgNVBAUTCEVSUkhaWEZVMFkwEwYHKoZI
    zj0CAQYIKoZIzj0DAQcDQgAEtyoNNi4tdTkjI/sgUrTEojjDjIeNk36QMeQxxu70
    jD3bZRKldmMqJ00Poq7md+OZyyxYod5f4ZBu9dUgHlw/1aNCMEAwDgYDVR0PAQH/
    BAQDAgEGMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYEFAj5zqLB6duzqao8f04M
    N6oWGfjwMAoGCCqGSM49BAMCA0gAMEUCICZbYcrM0v6UAjXHtG+b8r6UQWj9UIRq
    UEUQt06CyLIVAiEAzkG4MN0XU8jR2WtJVU6o3xyxJETWxn54zffBde7KNzI=
    -----END CERTIFICATE-----
    -----BEGIN CERTIFICATE-----
    MIIBpzCCAU6gAwIBAgIUbbKw6nUTjamr3YDaOUwz/Zh6ke0wCgYIKoZIzj0EAwIw
    MjEdMBsGA1UEAxMUbGlua2VyZCB0cnVzdCBhbmNob3IxETAPBgNVBAUTCE5TSkNX
    Q1ZBMB4XDTI2MTIyNTA2MDEwM1oXDTM2MTIyNTA2MDYwM1owMjEdMBsGA1UEAxMU
    bGlua2VyZCB0cnVzdCBhbmNob3IxETAPBgNVBAUTCE5TSkNXQ1ZBMFkwEwYHKoZI
    zj0CAQYIKoZIzj0DAQcDQgAEe68BlhJnZxPQV1wCC38W56q5xmdl9/BNLpMgI3zw
    USvulWC5pBrNeVsbbPb2ZD89SwmpdqLd4nJCgmSc4wbHXKNCMEAwDgYDVR0PAQH/
    BAQDAgEGMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYEFIdV2opKzc0Ch7x7KGRt
    gAWwiNjyMAoGCCqGSM49BAMCA0cAMEQCIAWSIzTBliO/pfhs7hd4ndHgjCepuWa8
    rXHnHO/V7zyxAiAmFQaBdEV+RHSLGe8pomwELJZazUryo9BPjaxrFqdzsQ==
    -----END CERTIFICATE-----
kind: ConfigMap
metadata:
  labels:
    linkerd.io/control-plane-ns: linkerd
    linkerd.io/stage: control-plane
  name: linkerd-identity-trust-roots
  namespace: linkerd
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJxRENDQVU2Z0F3SUJBZ0lVYk1PcmYxQ0luWlE5SkYrTzloT0RwUkJWMGpJd0NnWUlLb1pJemowRUF3SXcKTWpFZE1Cc0dBMVVFQXhNVWJHbHVhMlZ5WkNCMGNuVnpkQ0JoYm1Ob2IzSXhFVEFQQmdOVkJBVVRDRVZTVWtoYQpXRVpWTUI0WERUSTJNVEl5TlRBMk1ERXdNMW9YRFRNMk1USXlOVEEyTURZd00xb3dNakVkTUJzR0ExVUVBeE1VCmJHbHVhMlZ5WkNCMGNuVnpkQ0JoYm1Ob2IzSXhFVEFQQmdOVkJBVVRDRVZTVWtoYVdFWlZNRmt3RXdZSEtvWkkKemowQ0FRWUlLb1pJemowREFRY0RRZ0FFdHlvTk5pNHRkVGtqSS9zZ1VyVEVvampEakllTmszNlFNZVF4eHU3MApqRDNiWlJLbGRtTXFKMDBQb3E3bWQrT1p5eXhZb2Q1ZjRaQnU5ZFVnSGx3LzFhTkNNRUF3RGdZRFZSMFBBUUgvCkJBUURBZ0VHTUE4R0ExVWRFd0VCL3dRRk1BTUJBZjh3SFFZRFZSME9CQllFRkFqNXpxTEI2ZHV6cWFvOGYwNE0KTjZvV0dmandNQW9HQ0NxR1NNNDlCQU1DQTBnQU1FVUNJQ1piWWNyTTB2NlVBalhIdEcrYjhyNlVRV2o5VUlScQpVRVVRdDA2Q3lMSVZBaUVBemtHNE1OMFhVOGpSMld0SlZVNm8zeHl4SkVUV3huNTR6ZmZCZGU3S056ST0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQotLS0tLUJFR0lOIENFUlRJRklDQVRFLS0tLS0KTUlJQnB6Q0NBVTZnQXdJQkFnSVViYkt3Nm5VVGphbXIzWURhT1V3ei9aaDZrZTB3Q2dZSUtvWkl6ajBFQXdJdwpNakVkTUJzR0ExVUVBeE1VYkdsdWEyVnlaQ0IwY25WemRDQmhibU5vYjNJeEVUQVBCZ05WQkFVVENFNVRTa05YClExWkJNQjRYRFRJMk1USXlOVEEyTURFd00xb1hEVE0yTVRJeU5UQTJNRFl3TTFvd01qRWRNQnNHQTFVRUF4TVUKYkdsdWEyVnlaQ0IwY25WemRDQmhibU5vYjNJeEVUQVBCZ05WQkFVVENFNVRTa05YUTFaQk1Ga3dFd1lIS29aSQp6ajBDQVFZSUtvWkl6ajBEQVFjRFFnQUVlNjhCbGhKblp4UFFWMXdDQzM4VzU2cTV4bWRsOS9CTkxwTWdJM3p3ClVTdnVsV0M1cEJyTmVWc2JiUGIyWkQ4OVN3bXBkcUxkNG5KQ2dtU2M0d2JIWEtOQ01FQXdEZ1lEVlIwUEFRSC8KQkFRREFnRUdNQThHQTFVZEV3RUIvd1FGTUFNQkFmOHdIUVlEVlIwT0JCWUVGSWRWMm9wS3pjMENoN3g3S0dSdApnQVd3aU5qeU1Bb0dDQ3FHU000OUJBTUNBMGNBTUVRQ0lBV1NJelRCbGlPL3BmaHM3aGQ0bmRIZ2pDZXB1V2E4CnJYSG5ITy9WN3p5eEFpQW1GUWFCZEVWK1JIU0xHZThwb213RUxKWmF6VXJ5bzlCUGpheHJGcWR6c1E9PQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
  next.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJ6ekNDQVhXZ0F3SUJBZ0lVV1pBMld4czhIQVU1Y1c1WEVETUVhd29OcFVBd0NnWUlLb1pJemowRUF3SXcKTWpFZE1Cc0dBMVVFQXhNVWJHbHVhMlZ5WkNCMGNuVnpkQ0JoYm1Ob2IzSXhFVEFQQmdOVkJBVVRDRVZTVWtoYQpXRVpWTUI0WERUSTJNVEl5TlRBMk1ERXdNMW9YRFRNMk1USXlOVEEyTURZd00xb3dOVEVnTUI0R0ExVUVBeE1YCmJHbHVhMlZ5WkNCcFpHVnVkR2wwZVNCcGMzTjFaWEl4RVRBUEJnTlZCQVVUQ0VWT1FsWkhXRTlYTUZrd0V3WUgKS29aSXpqMENBUVlJS29aSXpqMERBUWNEUWdBRTV0WmhGUVdrR3JOdTcrUWJpcGhnS2tSL3JyYmR5LzdXMFM3NAp5TmgrRjM5N0Y2Umh1bGJpaWwrNWlLeVRRR0NVdnBRclpSTTJFNGJ5d2s5M3R1TWhwNk5tTUdRd0RnWURWUjBQCkFRSC9CQVFEQWdFR01CSUdBMVVkRXdFQi93UUlNQVlCQWY4Q0FRQXdIUVlEVlIwT0JCWUVGS1RGMzdtUkdQVlAKQjM0azNJVFZobUNiM2cyTE1COEdBMVVkSXdRWU1CYUFGQWo1enFMQjZkdXpxYW84ZjA0TU42b1dHZmp3TUFvRwpDQ3FHU000OUJBTUNBMGdBTUVVQ0lRQ2NpcjkrbmV6Tms2eVNKVFpyWGxRUW8rVjZvcFVjSGJNZVJQSFZUMlFBCmVBSWdYS2VrN3NYOGszTXF1ZUs1Tm0vWjU3bXhhckgvMnd6RFhiNVp2NnJQQTVzPQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
  next.key: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCk1JR0hBZ0VBTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEJHMHdhd0lCQVFRZ1NJb2pDZ0Z3dFBuWjV3SngKNDVLQ2twbXZNakVkdzRMVWpuZ04zNGo1UUNHaFJBTkNBQVRtMW1FVkJhUWFzMjd2NUJ1S21HQXFSSCt1dHQzTAovdGJSTHZqSTJINFhmM3NYcEdHNlZ1S0tYN21JckpOQVlKUytsQ3RsRXpZVGh2TENUM2UyNHlHbgotLS0tLUVORCBQUklWQVRFIEtFWS0tLS0tCg==
  tls.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUIwRENDQVhXZ0F3SUJBZ0lVSmVtQ0xMaUpWanUvQVd2dm80aHN1YUFDSFk4d0NnWUlLb1pJemowRUF3SXcKTWpFZE1Cc0dBMVVFQXhNVWJHbHVhMlZ5WkNCMGNuVnpkQ0JoYm1Ob2IzSXhFVEFQQmdOVkJBVVRDRTVUU2tOWApRMVpCTUI0WERUSTJNVEl5TlRBMk1ERXdNMW9YRFRNMk1USXlOVEEyTURZd00xb3dOVEVnTUI0R0ExVUVBeE1YCmJHbHVhMlZ5WkNCcFpHVnVkR2wwZVNCcGMzTjFaWEl4RVRBUEJnTlZCQVVUQ0VwWE56YzNOVlZRTUZrd0V3WUgKS29aSXpqMENBUVlJS29aSXpqMERBUWNEUWdBRTFSN1Jnd3FmRitXSnFOdlN5LzN1OHVXazYwUk0zOTlFUlZNOQpWc3dwS09tVnBveXRrSFVGNSticzZxaUhrV1FYSkJoYVlPWkVzYndSbmUyOFJSUTJsS05tTUdRd0RnWURWUjBQCkFRSC9CQVFEQWdFR01CSUdBMVVkRXdFQi93UUlNQVlCQWY4Q0FRQXdIUVlEVlIwT0JCWUVGR0pYcXNsRGtLUFQKbHpsZFkzUmhPRjlNRlZzZk1COEdBMVVkSXdRWU1CYUFGSWRWMm9wS3pjMENoN3g3S0dSdGdBV3dpTmp5TUFvRwpDQ3FHU000OUJBTUNBMGtBTUVZQ0lRRFJTMmt3M2J3U3E1TkMrclZYTHZaYVVvdTdPVU5pUXV4d2YweFBoZDU0CjR3SWhBT1BwYlJVN0dzWGM3TzdrL2cvUU9mbXc2dVVvY09xMmRhYllmRW52cWROSQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
  tls.key: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCk1JR0hBZ0VBTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEJHMHdhd0lCQVFRZzZOamo0TGtoZUwvbDV4SkoKditqUWQ0TGppR2RCL3daS3JyL1U1RXFNYksyaFJBTkNBQVRWSHRHRENwOFg1WW1vMjlMTC9lN3k1YVRyUkV6ZgozMFJGVXoxV3pDa282WldtaksyUWRRWG41dXpxcUllUlpCY2tHRnBnNWtTeHZCR2Q3YnhGRkRhVQotLS0tLUVORCBQUklWQVRFIEtFWS0tLS0tCg==
kind: Secret
metadata:
  labels:
    linkerd.io/control-plane-ns: linkerd
    linkerd.io/stage: control-plane
  name: linkerd-identity-issuer
  namespace: linkerd
type: Opaque
---
apiVersion: v1
data:
  tls.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJwVENDQVVxZ0F3SUJBZ0lVQS9qbG9RMndtYVdaYXNwSWZMVWo5ZWJEQ3N3d0NnWUlLb1pJemowRUF3SXcKTURFYk1Ca0dBMVVFQXhNU2JHbHVhMlZ5WkNCM1pXSm9iMjlySUVOQk1SRXdEd1lEVlFRRkV3aGFSMGN5Umt0YQpSakFlRncweU5qRXlNalV3TmpBeE1ETmFGdzB6TmpFeU1qVXdOakEyTUROYU1EQXhHekFaQmdOVkJBTVRFbXhwCmJtdGxjbVFnZDJWaWFHOXZheUJEUVRFUk1BOEdBMVVFQlJNSVdrZEhNa1pMV2tZd1dUQVRCZ2NxaGtqT1BRSUIKQmdncWhrak9QUU1CQndOQ0FBUjVmazB2eXhkMGt0QWNGbHU4YVdjL0dydFY2RUFTQzF3MHJsRFdXMG9ycnc5TgpMTWhLbmFqREttamlFeTJ1WTlGYmFVOFhVNlRVNUtMWTk5c1crSzhnbzBJd1FEQU9CZ05WSFE4QkFmOEVCQU1DCkFRWXdEd1lEVlIwVEFRSC9CQVV3QXdFQi96QWRCZ05WSFE0RUZnUVVyTCthaHdSVDRaYk16QUhKQytHRHBhQmsKM3BFd0NnWUlLb1pJemowRUF3SURTUUF3UmdJaEFJUG12bUJmYnUvbGRZQklRN24wOEVFSCtaOHhqTXdiMlZrUwo5VURGMjBOQUFpRUF5RUd1WmZsTGRQRm1uRjNTRjVyL21NWGFnRlNQSEpoN3VqTDFBdm9YTldBPQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCi0tLS0tQkVHSU4gQ0VSVElGSUNBVEUtLS0tLQpNSUlCeFRDQ0FXdWdBd0lCQWdJVWJFZVkvVkg5b1huOEhGZnExdEZpTmJMSmk1Z3dDZ1lJS29aSXpqMEVBd0l3Ck1ERWJNQmtHQTFVRUF4TVNiR2x1YTJWeVpDQjNaV0pvYjI5cklFTkJNUkV3RHdZRFZRUUZFd2hRV2xOT04xTTIKTlRBZUZ3MHlOakV5TWpVd05qQXhNRE5hRncwek5qRXlNalV3TmpBMk1ETmFNREF4R3pBWkJnTlZCQU1URW14cApibXRsY21RZ2QyVmlhRzl2YXlCRFFURVJNQThHQTFVRUJSTUlXa2RITWtaTFdrWXdXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVI1Zmswdnl4ZDBrdEFjRmx1OGFXYy9HcnRWNkVBU0MxdzBybERXVzBvcnJ3OU4KTE1oS25hakRLbWppRXkydVk5RmJhVThYVTZUVTVLTFk5OXNXK0s4Z28yTXdZVEFPQmdOVkhROEJBZjhFQkFNQwpBUVl3RHdZRFZSMFRBUUgvQkFVd0F3RUIvekFkQmdOVkhRNEVGZ1FVckwrYWh3UlQ0WmJNekFISkMrR0RwYUJrCjNwRXdId1lEVlIwakJCZ3dGb0FVdDlteEtHeWFONVpoa2pqbFJla1NnSERjcjlBd0NnWUlLb1pJemowRUF3SUQKU0FBd1JRSWhBUFliR3c3V0dSQzdkU2xKbCsxZlZIRjNWNStZa0NwbFl4V092NGdxRE9vNUFpQVZKc0MvUHo3MQoxODc1akE3Z291UGV6ZkwzS0pOUGIrZFZ3VlNTOXFFSFpBPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=
  tls.key: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCk1JR0hBZ0VBTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEJHMHdhd0lCQVFRZ0Nna1QzZkpNTkE5bjR2OXEKM0x3ZDkwUzU1bGpCMUx2NGpub2Y5RkZBOWlhaFJBTkNBQVI1Zmswdnl4ZDBrdEFjRmx1OGFXYy9HcnRWNkVBUwpDMXcwcmxEV1cwb3JydzlOTE1oS25hakRLbWppRXkydVk5RmJhVThYVTZUVTVLTFk5OXNXK0s4ZwotLS0tLUVORCBQUklWQVRFIEtFWS0tLS0tCg==
kind: Secret
metadata:
  labels:
    linkerd.io/control-plane-ns: linkerd
    linkerd.io/stage: control-plane
  name: linkerd-webhook-ca
  namespace: linkerd
type: Opaque
