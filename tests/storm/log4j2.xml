<?xml version="1.0" encoding="UTF-8"?>
<!-- Every JVM but a worker logs to its standard error. -->
<configuration>
  <appenders>
    <Console name="stderr" target="SYSTEM_ERR">
      <PatternLayout pattern="%d %p %c{1}: %msg%n"/>
    </Console>
  </appenders>
  <loggers>
    <Logger name="org.apache.storm.shade" level="error"/>
    <root level="info">
      <appender-ref ref="stderr"/>
    </root>
  </loggers>
</configuration>
