# The application of docs/quickstart.md: a server that says who called it, and a client to call it from.
apiVersion: v1
kind: Namespace
metadata:
  name: hello
---
# A pod's identity in the mesh comes from its ServiceAccount, so each workload has its own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: server
  namespace: hello
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: client
  namespace: hello
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: server
  namespace: hello
data:
  # After a mutual TLS handshake, the server's proxy puts the caller's identity in the header l5d-client-id.
  index.cgi: |
    #!/bin/sh
    printf 'Content-Type: text/plain\r\n\r\n'
    echo "Hello, ${HTTP_L5D_CLIENT_ID:-stranger}"
  # The probe has a path of its own, because the mesh lets anyone request a probe's path.
  ready.cgi: |
    #!/bin/sh
    printf 'Content-Type: text/plain\r\n\r\n'
---
apiVersion: v1
kind: Service
metadata:
  name: server
  namespace: hello
spec:
  selector:
    app: server
  ports:
  - name: http
    port: 80
    targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
  namespace: hello
spec:
  replicas: 1
  selector:
    matchLabels:
      app: server
  template:
    metadata:
      labels:
        app: server
    spec:
      serviceAccountName: server
      terminationGracePeriodSeconds: 1
      containers:
      - name: server
        image: busybox:1.37
        command: [httpd, -f, -p, "8080", -h, /www]
        ports:
        - containerPort: 8080
        readinessProbe:
          httpGet:
            path: /cgi-bin/ready.cgi
            port: 8080
          periodSeconds: 2
        volumeMounts:
        - name: scripts
          mountPath: /www/cgi-bin
      volumes:
      - name: scripts
        configMap:
          name: server
          defaultMode: 0555
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: client
  namespace: hello
spec:
  replicas: 1
  selector:
    matchLabels:
      app: client
  template:
    metadata:
      labels:
        app: client
    spec:
      serviceAccountName: client
      terminationGracePeriodSeconds: 1
      containers:
      - name: client
        image: busybox:1.37
        command: [sleep, "2147483647"]
