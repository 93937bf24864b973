# The application of docs/flagger.md: a server whose version and share of failures come from its environment, and a client that never stops calling it.
apiVersion: v1
kind: Namespace
metadata:
  name: releases
  annotations:
    linkerd.io/inject: enabled
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  namespace: releases
data:
  index.cgi: |
    #!/bin/sh
    status='200 OK'
    [ $((RANDOM % 100)) -ge "$FAIL_PERCENT" ] || status='500 Broken'
    printf 'HTTP/1.0 %s\r\nContent-Type: text/plain\r\n\r\n' "$status"
    echo "version $VERSION"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: releases
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      terminationGracePeriodSeconds: 5
      containers:
      - name: web
        image: busybox:1.37
        command: [httpd, -f, -p, "8080", -h, /www]
        env:
        - {name: VERSION, value: "1"}
        - {name: FAIL_PERCENT, value: "0"}
        ports:
        - containerPort: 8080
        readinessProbe:
          tcpSocket:
            port: 8080
          periodSeconds: 2
        volumeMounts:
        - name: scripts
          mountPath: /www/cgi-bin
      volumes:
      - name: scripts
        configMap:
          name: web
          defaultMode: 0555
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: client
  namespace: releases
spec:
  selector:
    matchLabels:
      app: client
  template:
    metadata:
      labels:
        app: client
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: client
        image: busybox:1.37
        command: [sh, -c, 'while sleep 0.2; do wget -qO- http://web/cgi-bin/index.cgi; done']
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: web
  namespace: releases
spec:
  provider: gatewayapi:v1
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  service:
    port: 80
    targetPort: 8080
    # The route's parent is the Service that Flagger makes, and not a Gateway.
    gatewayRefs:
    - {group: "", kind: Service, name: web, port: 80}
  analysis:
    interval: 10s
    stepWeight: 25
    maxWeight: 50
    # This many failed checks roll the new version back.
    threshold: 4
    metrics:
    - {name: request-success-rate, interval: 30s, thresholdRange: {min: 99}}
    - {name: request-duration, interval: 30s, thresholdRange: {max: 5000}}
