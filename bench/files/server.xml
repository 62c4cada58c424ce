<Server port="-1">
  <Service name="Catalina">
    <Connector port="9003" maxThreads="1000" acceptCount="4096"/>
    <Engine name="Catalina" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine>
  </Service>
</Server>
