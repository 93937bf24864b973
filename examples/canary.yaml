# The application of docs/routing.md and docs/egress.md: two versions of a server behind the Service web, and a client.
apiVersion: v1
kind: Namespace
metadata:
  name: canary
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  namespace: canary
data:
  index.cgi: |
    #!/bin/sh
    printf 'Content-Type: text/plain\r\n\r\n%s\n' "$VERSION"
  # Every second request fails.
  flaky: |
    #!/bin/sh
    if rm /tmp/failed 2>/dev/null; then
      printf 'Content-Type: text/plain\r\n\r\nok\n'
    else
      touch /tmp/failed
      printf 'Status: 503 Service Unavailable\r\n\r\n'
    fi
  slow: |
    #!/bin/sh
    sleep 30
    printf 'Content-Type: text/plain\r\n\r\nlate\n'
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: canary
spec:
  selector: {app: web, version: v1}
  ports:
  - {name: http, port: 80, targetPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: web-v2
  namespace: canary
spec:
  selector: {app: web, version: v2}
  ports:
  - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-v1
  namespace: canary
spec:
  selector:
    matchLabels: {app: web, version: v1}
  template:
    metadata:
      labels: {app: web, version: v1}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: web
        image: busybox:1.37
        command: [httpd, -f, -p, "8080", -h, /www]
        env:
        - {name: VERSION, value: v1}
        ports:
        - containerPort: 8080
        volumeMounts:
        - {name: scripts, mountPath: /www/cgi-bin}
        - {name: state, mountPath: /tmp}
      volumes:
      - name: scripts
        configMap: {name: web, defaultMode: 0555}
      - name: state
        emptyDir: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-v2
  namespace: canary
spec:
  selector:
    matchLabels: {app: web, version: v2}
  template:
    metadata:
      labels: {app: web, version: v2}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: web
        image: busybox:1.37
        command: [httpd, -f, -p, "8080", -h, /www]
        env:
        - {name: VERSION, value: v2}
        ports:
        - containerPort: 8080
        volumeMounts:
        - {name: scripts, mountPath: /www/cgi-bin}
        - {name: state, mountPath: /tmp}
      volumes:
      - name: scripts
        configMap: {name: web, defaultMode: 0555}
      - name: state
        emptyDir: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: client
  namespace: canary
spec:
  selector:
    matchLabels: {app: client}
  template:
    metadata:
      labels: {app: client}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: client
        image: busybox:1.37
        command: [sleep, "2147483647"]
