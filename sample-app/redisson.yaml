# The same file would serve a Java service.
singleServerConfig:
  address: ${REDIS_URL:-redis://127.0.0.1:6379}
  database: ${REDIS_DB:-0}
lockWatchdogTimeout: ${LOCK_WATCHDOG_TIMEOUT:-30000}
