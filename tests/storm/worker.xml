<?xml version="1.0" encoding="UTF-8"?>
<!-- A worker logs to the file that Storm's logviewer serves. -->
<configuration>
  <appenders>
    <File name="file"
          fileName="${sys:workers.artifacts}/${sys:storm.id}/${sys:worker.port}/${sys:logfile.name}">
      <PatternLayout pattern="%d %p %c{1}: %msg%n" charset="UTF-8"/>
    </File>
  </appenders>
  <loggers>
    <Logger name="org.apache.storm.shade" level="error"/>
    <root level="info">
      <appender-ref ref="file"/>
    </root>
  </loggers>
</configuration>
