<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of Apache Storm that the tests run. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>topofs</groupId>
  <artifactId>storm-under-test</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.storm</groupId>
      <artifactId>storm-server</artifactId>
      <version>${storm.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.storm</groupId>
      <artifactId>storm-core</artifactId>
      <version>${storm.version}</version>
      <exclusions>
        <!-- It needs a jar that is not in Maven Central, and no command uses it. -->
        <exclusion>
          <groupId>org.apache.storm</groupId>
          <artifactId>storm-clojure</artifactId>
        </exclusion>
        <!-- No test uses Hadoop, and one of its POMs cannot always be fetched. -->
        <exclusion>
          <groupId>org.apache.hadoop</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
